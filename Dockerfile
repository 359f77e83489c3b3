FROM golang:1.26.8-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/ ./starter ./worker

FROM alpine:3.22
RUN addgroup -S -g 10001 onceward && adduser -S -u 10001 -G onceward -h /var/lib/onceward onceward \
    && chmod 0700 /var/lib/onceward
COPY --from=build /out/ /usr/local/bin/
USER 10001:10001
ENV ONCEWARD_HOME=/var/lib/onceward
WORKDIR /var/lib/onceward
CMD ["worker", "--help"]
