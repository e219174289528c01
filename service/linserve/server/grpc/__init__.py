"""The Open Inference Protocol over gRPC. Only a worker with a `grpc_port` imports it, since it needs the grpc extra."""
