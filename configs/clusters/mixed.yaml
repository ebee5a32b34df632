# A host of H100s and one of A100s, with a 200 Gb/s network adapter for each GPU. The prices are examples.
version: 1
hosts:
  - device: h100
    devices: 8
    network: {gb_per_second: 20, microseconds: 20}
    price_per_hour: 24
  - device: a100
    devices: 8
    network: {gb_per_second: 20, microseconds: 20}
    price_per_hour: 12
