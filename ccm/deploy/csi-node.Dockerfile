# The CSI node plugin's image: the binary of `make image`, with the programs
# that format, check, grow and mount file systems.
#
#   docker build --build-arg CCM_IMAGE=registry.example.com/cloudkeel:v1 -t ... - < csi-node.Dockerfile
ARG CCM_IMAGE
FROM ${CCM_IMAGE} AS ccm

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends btrfs-progs ca-certificates cifs-utils e2fsprogs mount nfs-common util-linux xfsprogs \
    && rm -rf /var/lib/apt/lists/*
COPY --from=ccm /ccm /ccm
ENTRYPOINT ["/ccm"]
