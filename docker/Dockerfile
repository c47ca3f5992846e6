# From the repository's root:
#
#   docker build -f docker/Dockerfile --target cpu -t hone:cpu .
#   docker build -f docker/Dockerfile --target gpu -t hone:gpu .

# Any Debian 12.
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS source
COPY . /src
WORKDIR /src

FROM source AS build-cpu
RUN scripts/build -DHONE_CUDA=OFF -DHONE_PYTHON=OFF -DHONE_TESTS=OFF hone honed && strip build/bin/*

# NVIDIA's own wheels have the headers and the libraries. The driver comes from the host.
FROM ${BASE} AS cuda
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip
RUN pip install --no-cache-dir --no-deps --target /wheels \
      nvidia-cuda-runtime-cu12==12.8.90 nvidia-cuda-nvcc-cu12==12.8.93 nvidia-cuda-cccl-cu12==12.8.90 \
      nvidia-cuda-nvrtc-cu12==12.8.93 nvidia-cublas-cu12==12.8.4.1 nvidia-cudnn-cu12==9.10.2.21 \
 && mkdir -p /cuda/include /cuda/lib \
 && for headers in /wheels/nvidia/*/include; do cp -r "$headers" /cuda; done \
 && mv /wheels/nvidia/cuda_nvrtc/lib/*.so* /wheels/nvidia/cublas/lib/libcublasLt.so* \
       /wheels/nvidia/cudnn/lib/*.so* /cuda/lib

FROM source AS build-gpu
COPY --from=cuda /cuda/include /usr/local/cuda/include
RUN scripts/build -DHONE_PYTHON=OFF -DHONE_TESTS=OFF hone honed && strip build/bin/*

FROM ${BASE} AS runtime
RUN apt-get update && apt-get install -y --no-install-recommends \
      ca-certificates libcpp-httplib0.11 libfmt9 libgrpc++1.51 libhwy1 liblz4-1 libpq5 \
      libprometheus-cpp-core1.0 libprotobuf32 libseccomp2 libspdlog1.10 libsqlite3-0 libtbb12 \
      libtomlplusplus3 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --home-dir /var/lib/hone --no-create-home hone \
 && install --directory --owner hone --group hone /var/lib/hone
ENV HONE_CACHE_LOCATION=/var/lib/hone/hone.db
VOLUME /var/lib/hone
EXPOSE 7341 7342
HEALTHCHECK --start-period=60s CMD ["hone", "ping"]
CMD ["honed", "--listen", "0.0.0.0:7341", "--metrics", "0.0.0.0:7342"]

FROM runtime AS gpu
COPY --from=cuda /cuda /usr/local/cuda
RUN echo /usr/local/cuda/lib >/etc/ld.so.conf.d/cuda.conf && ldconfig
COPY --from=build-gpu /src/build/bin/ /usr/local/bin/
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

FROM runtime AS cpu
COPY --from=build-cpu /src/build/bin/ /usr/local/bin/
USER 10001:10001
