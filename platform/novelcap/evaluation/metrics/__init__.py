"""The built-in metrics. A subclass of Metric with a `name`, in any file here, can be asked for by that name."""
