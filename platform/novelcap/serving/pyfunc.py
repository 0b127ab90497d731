"""The `loader_module` of the MLflow models that were saved before novelcap.inference existed.

MLflow runs a model's own copy of novelcap only if none is imported yet. Otherwise it looks for this module here.
"""

from novelcap.inference.pyfunc import _load_pyfunc

__all__ = ["_load_pyfunc"]
