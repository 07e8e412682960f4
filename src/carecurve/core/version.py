"""The package version. The root module is not imported for it, because it exports every layer."""

VERSION = "0.2.0"
