# Laid over compose.yaml, this builds the CUDA image and has the worker serve the GPU pool.
services:
  prefect:
    image: cutline:cuda
    build:
      args: { DEVICE: cuda }
  review:
    image: cutline:cuda
  worker:
    image: cutline:cuda
    command: [prefect, worker, start, --pool, cutline-gpu, --type, process, --limit, "1", --with-healthcheck]
    environment:
      CUTLINE_DEVICE: cuda # Commands that you run by hand also fail if the GPU is lost.
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
