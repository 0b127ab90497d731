"""The built-in benchmarks. A subclass of BenchmarkRules with a `name`, in any file here, is found by that name."""
