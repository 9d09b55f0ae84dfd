"""Does an input pipeline keep its order and its samples? Start at `disorder`.

`array_batches` and `batching` build pipelines, and so import TensorFlow.
"""
