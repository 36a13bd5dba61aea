"""From YAML to checked settings, without loading TensorFlow."""

from dfkeras.config.loading import load_config
from dfkeras.config.schema import Config, parse_config

__all__ = ["Config", "load_config", "parse_config"]
