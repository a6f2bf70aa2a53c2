validation: custom interactive
limits:
  memory: 128
