apiVersion: v2
name: roundel
description: A self-hosted, event-sourced runtime for teams of LLM agents.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
