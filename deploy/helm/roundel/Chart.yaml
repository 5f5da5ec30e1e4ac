apiVersion: v2
name: roundel
description: A self-hosted, event-sourced runtime for teams of LLM agents.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
