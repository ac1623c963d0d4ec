from dpnn_tf.config import Config, NetworkSettings
from dpnn_tf.methods.table import Plan


def build_network(settings: NetworkSettings, preprocessing, classes):
    config = Config(network=settings)
    return Plan(config).entry.load().build(config, preprocessing, classes)
