# docker compose -f docker-compose.yml -f docker/compose.gpu.yml up --build
x-gpu: &gpu
  build:
    args:
      EXTRAS: "[cuda]"
  environment:
    WHYMASK_DEVICE: cuda
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  api: *gpu
  worker: *gpu
