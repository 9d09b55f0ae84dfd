"""Does an input pipeline keep its order and its samples, and if not, why? Start at `causes`.

`result` holds the answer, and `words` and `advice` its sentences. To drain a pipeline is to read
it from its start to its end, or to a limit.

`array_batches` and `batching` build pipelines, and so import TensorFlow.
"""
