package blockdev

import (
	"encoding/binary"
	"encoding/hex"
)

// The layouts are those of SCSI's vital product data pages (SPC-4, 7.8).
const (
	headerSize    = 4
	binaryCodeSet = 1
)

// pageBody returns nothing of a page that is cut short, since a part of one
// serial could be the whole of another.
func pageBody(page []byte) []byte {
	if len(page) < headerSize {
		return nil
	}
	end := headerSize + int(binary.BigEndian.Uint16(page[2:]))
	if end > len(page) {
		return nil
	}
	return page[headerSize:end]
}

// unitSerial reads page 0x80.
func unitSerial(page []byte) string { return trim(pageBody(page)) }

// designators reads page 0x83, less what names a port or a target: other disks
// share those.
func designators(page []byte) (names []string) {
	for rest := pageBody(page); len(rest) >= headerSize; {
		codeSet, association, end := rest[0]&0x0f, rest[1]&0x30, headerSize+int(rest[3])
		switch {
		case end > len(rest):
			return names
		case association != 0:
		case codeSet == binaryCodeSet:
			names = append(names, hex.EncodeToString(rest[headerSize:end]))
		default:
			names = append(names, trim(rest[headerSize:end]))
		}
		rest = rest[end:]
	}
	return names
}
