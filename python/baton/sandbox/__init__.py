"""What runs inside the sandbox. It starts for every program, so it imports as little as it can.

The sandbox cannot see these files: `bundle` compiles them once, and `start` is handed the result.
"""
