"""What people write to configure the router: settings and manifests."""
