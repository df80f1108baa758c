"""Times axloom beside the fastest things that a user could install instead."""
