"""Each ended run as an OpenTelemetry trace. `outbox` notes the runs, `spans` reads a trace off a run's stored record,
and `exporter` sends it. The last two, and the SDK, are loaded only once there is a trace to send."""
