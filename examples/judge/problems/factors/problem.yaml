validation: custom
limits:
  memory: 128
