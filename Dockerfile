FROM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -o /registry ./cmd/registry

FROM debian:trixie-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /registry /usr/local/bin/
RUN install -d -m 700 -o 65532 -g 65532 /data /state
USER 65532:65532
# Two volumes, because a restore of the data must never roll the state back.
VOLUME /data /state
ENV REGISTRY_DATA=/data REGISTRY_STATE_DIR=/state REGISTRY_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["registry"]
CMD ["serve"]
