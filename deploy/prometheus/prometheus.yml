# For docker-compose.yml. A service's name has an address for each of its replicas.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: roundel
    dns_sd_configs:
      - {type: A, names: [gateway], port: 7429}
      - {type: A, names: [orchestrator], port: 7421}
      - {type: A, names: [workers], port: 7422}
      - {type: A, names: [review], port: 7423}
      - {type: A, names: [memory], port: 7424}
      - {type: A, names: [plugins], port: 7425}
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: component}
      - {source_labels: [component], regex: workers, target_label: component, replacement: tools}
