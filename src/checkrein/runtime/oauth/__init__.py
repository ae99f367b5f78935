"""OAuth 2.1 and OpenID Connect, over the guarded client: discovery, the code flow and the checking of JWTs."""

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
