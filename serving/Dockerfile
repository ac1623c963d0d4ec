# TF Serving with this folder's configuration. The model is mounted at /models/dpnn, not built in,
# so that `dpnn export` can add versions. For a GPU: --build-arg TAG=2.21.0-gpu
ARG TAG=2.21.0
FROM tensorflow/serving:${TAG}

COPY models.config batching.config /etc/dpnn/

EXPOSE 8500 8501
# By default a broken version is tried five more times, a minute apart, while all others wait.
ENTRYPOINT ["tensorflow_model_server", "--port=8500", "--rest_api_port=8501", \
    "--model_config_file=/etc/dpnn/models.config", "--max_num_load_retries=0"]
