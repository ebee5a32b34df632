# One host of eight H100s, joined by NVLink. The price is an example: put in your own, in any currency.
version: 1
hosts:
  - device: h100
    devices: 8
    link: {gb_per_second: 360, microseconds: 10}
    price_per_hour: 24
