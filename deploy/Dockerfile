# From the top of the checkout: docker build -f deploy/Dockerfile -t example.com/picket:0.1.0 .
ARG BASE=debian:12-slim

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /src
RUN make -C /src deb

FROM $BASE
COPY --from=build /src/build/picket_*.deb /tmp/
RUN apt-get update && \
    apt-get install -y --no-install-recommends /tmp/picket_*.deb ca-certificates && \
    rm -rf /tmp/*.deb /var/lib/apt/lists
ENTRYPOINT ["picket"]
