# Eight hosts of eight H100s, with a 400 Gb/s network adapter for each GPU. The price, for one host, is an example.
version: 1
hosts:
  - count: 8
    device: h100
    devices: 8
    link: {gb_per_second: 360, microseconds: 10}
    network: {gb_per_second: 40, microseconds: 20}
    price_per_hour: 24
