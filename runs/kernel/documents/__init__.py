"""What people type: manifests, bundles and the host document."""
