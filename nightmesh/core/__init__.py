"""What clients and services share: errors, limits, settings, times and text."""
