"""A simulation of Python workflows and of compensation: generated programs, and an oracle that reads them."""
