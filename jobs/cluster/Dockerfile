# One image for the head, the workers and the MLflow server. From the repository's root:
#   docker build -f jobs/cluster/Dockerfile -t REGISTRY/novelcap:0.2.0 .
# PyTorch brings its CUDA libraries, so a node needs only NVIDIA's container toolkit and driver 580 or later.
# For an older driver, a V100 or a P100, add `--build-arg TORCH_INDEX=URL` with PyTorch's index for CUDA 12.6.
FROM python:3.11-slim-bookworm

# Java scores the captions. KubeRay's health probes call wget.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends default-jdk-headless wget \
 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY platform /src/platform
COPY jobs /src/jobs
COPY search_spaces /src/search_spaces
COPY dashboards /src/dashboards
ARG TORCH_INDEX=
RUN if [ -n "$TORCH_INDEX" ]; then \
      pip install --no-cache-dir --constraint /src/constraints.txt --index-url "$TORCH_INDEX" torch torchvision; \
    fi \
 && pip install --no-cache-dir --constraint /src/constraints.txt '/src[server,transformers]' \
 && rm -rf /src
# GKE mounts the driver's libraries here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

RUN useradd --create-home --uid 1000 novelcap
USER 1000
WORKDIR /home/novelcap
# With this file in its home, Ray does not ask metadata services which cloud it is on.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
