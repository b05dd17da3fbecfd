apiVersion: v2
name: fedsc
description: A coordinator or a site agent for federated subspace clustering
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
