"""The protocol buffers that TensorFlow has no public name for."""

from loopbench.worker.tf_private.assumptions import assuming

with assuming("import its protocol buffers"):
    from tensorflow.core.framework import dataset_metadata_pb2, dataset_options_pb2, tensor_pb2
    from tensorflow.core.protobuf import queue_runner_pb2
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    DatasetMetadata = dataset_metadata_pb2.Metadata
    DatasetOptions = dataset_options_pb2.Options
    QueueRunnerDef = queue_runner_pb2.QueueRunnerDef
    TensorProto = tensor_pb2.TensorProto
    XSpace = xplane_pb2.XSpace  # what the profiler writes
