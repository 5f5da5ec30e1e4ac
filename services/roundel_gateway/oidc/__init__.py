"""Sign-in with an OpenID Connect provider: who it vouches for, and for how long that is trusted."""
