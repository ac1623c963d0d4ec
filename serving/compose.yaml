# DPNN_MODELS=/absolute/path/to/BASE docker compose -f serving/compose.yaml up cpu    (or: up gpu)
name: dpnn

x-server: &server
  platform: linux/amd64 # the only one that the image is built for
  init: true
  restart: unless-stopped
  # TF Serving has no authentication, so only this machine may reach it.
  ports:
    - "127.0.0.1:8500:8500" # gRPC
    - "127.0.0.1:8501:8501" # REST
  volumes:
    - type: bind
      source: ${DPNN_MODELS:?set it to the folder given to dpnn export --to}
      target: /models/dpnn
      read_only: true

services:
  cpu:
    <<: *server
    build: .

  gpu:
    <<: *server
    profiles: [gpu]
    build:
      context: .
      args:
        TAG: 2.21.0-gpu
    command:
      - --enable_batching=true
      - --batching_parameters_file=/etc/dpnn/batching.config
    environment:
      # TF32 rounds a convolution's inputs to 10 bits, and the answers would differ from a CPU's.
      NVIDIA_TF32_OVERRIDE: "0"
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
