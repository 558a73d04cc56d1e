# From the repository's root: docker build --file deploy/Dockerfile --tag stackfleet .

# The binary links to glibc, so both stages are of one Debian release.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked && mkdir -p /out/state && cp target/release/stackfleet /out/

# glibc and the public certificate authorities, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/stackfleet /usr/local/bin/stackfleet
# A new volume that is mounted here takes this owner.
COPY --from=build --chown=65532:65532 /out/state /var/lib/stackfleet
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV STACKFLEET_LISTEN=0.0.0.0:7450 \
    STACKFLEET_HTTP_LISTEN=0.0.0.0:7451 \
    STACKFLEET_DATA_DIR=/var/lib/stackfleet
EXPOSE 7450 7451
ENTRYPOINT ["/usr/local/bin/stackfleet"]
CMD ["--help"]
