package transport

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
)

var errEmptyReply = errors.New("the reply has status 200 and no content")

// checkContent fails a read whose reply is empty, as a failing proxy can make
// it. SDKs decode that as a list with no items, and so as "it is gone".
func checkContent(resp *http.Response) error {
	if resp.StatusCode != http.StatusOK || resp.ContentLength > 0 || strings.HasPrefix(resp.Header.Get("Content-Type"), "text/plain") {
		return nil
	}
	first := make([]byte, 1)
	if _, err := io.ReadFull(resp.Body, first); err != nil {
		_ = resp.Body.Close() // the error stands for the reply
		if errors.Is(err, io.EOF) {
			return errEmptyReply
		}
		return err
	}
	resp.Body = body{io.MultiReader(bytes.NewReader(first), resp.Body), resp.Body}
	return nil
}
