"""Runs the user's rewards, tools and environments for a pool of environment workers."""
