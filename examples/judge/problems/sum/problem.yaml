limits:
  memory: 128
