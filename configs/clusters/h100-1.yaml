# One H100. The price is an example: put in your own, in any currency.
version: 1
hosts:
  - device: h100
    price_per_hour: 3
