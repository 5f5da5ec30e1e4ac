"""The kinds of step, each with what it decides and what events do to it; and what all kinds share."""
