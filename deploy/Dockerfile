# Cutline and Prefect, for CPUs or NVIDIA GPUs. From the top of the repository:
#
#   docker build -f deploy/Dockerfile -t cutline:cpu .
#   docker build -f deploy/Dockerfile -t cutline:cuda --build-arg DEVICE=cuda .
#
# PyTorch's wheels bring CUDA's libraries and the host brings the driver, so one base serves both.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# Java is for the metric METEOR. Leave this empty if you run no benchmark.
ARG SYSTEM_PACKAGES=default-jre-headless
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini ${SYSTEM_PACKAGES} \
    && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# The libraries take gigabytes, so they have a layer that a change to the code leaves alone.
ARG DEVICE=cpu
ARG CPU_TORCH_INDEX=https://download.pytorch.org/whl/cpu
ARG EXTRAS="ray s3"
WORKDIR /opt/pins
COPY pyproject.toml requirements.txt deploy/requirements-cuda.txt ./
RUN python3 -m venv /opt/venv \
    && case "${DEVICE}" in \
        cpu) pip install --no-deps --index-url "${CPU_TORCH_INDEX}" -c requirements.txt torch ;; \
        cuda) pip install --no-deps -c requirements.txt -r requirements-cuda.txt torch ;; \
        *) echo "DEVICE cannot be ${DEVICE}. Give cpu or cuda." >&2; exit 1 ;; \
    esac \
    && python -c "import sys, tomllib; \
project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
extras = [project['optional-dependencies'][name] for name in sys.argv[1:]]; \
print(*sum(extras, project['dependencies']), sep='\n')" ${EXTRAS} > wanted.txt \
    && pip install -c requirements.txt -r wanted.txt

RUN --mount=type=bind,target=/src,rw \
    pip install --no-deps --no-build-isolation /src && pip check

# Sidecars are written beside the photos, so give the id of a user who may write there.
ARG USER_ID=1000
RUN useradd --uid "${USER_ID}" --create-home --no-log-init cutline \
    && install -d -o cutline -g cutline /workspace /cache
WORKDIR /home/cutline
COPY --chown=cutline prefect.yaml ./
USER ${USER_ID}

# Without TORCH_DISABLE_NATIVE_JIT, some of torch's GPU operations need a C compiler as they run.
ENV CUTLINE_HOME=/workspace \
    HF_HOME=/cache/huggingface \
    XDG_CACHE_HOME=/cache \
    DO_NOT_TRACK=1 \
    PYTHONUNBUFFERED=1 \
    TORCH_DISABLE_NATIVE_JIT=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
VOLUME ["/workspace", "/cache"]

# tini passes signals on, and reaps the processes that decode photos.
ENTRYPOINT ["tini", "--"]
CMD ["cutline", "--help"]
