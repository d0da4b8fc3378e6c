# The manual as a site. `make docs` builds it into build/site.
site_name: router
site_description: Finds the right API for an agent's intent, governs the call, and records why.
site_dir: build/site
# Links name the HTML files, so that the pages can also be read from a plain folder. Search needs a web server.
use_directory_urls: false

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# The site loads nothing from another host. Web fonts, `repo_url` and Mermaid diagrams would each do so.
theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [manual.css]

plugins:
  - search:
      # Split at punctuation too, so that `retries` finds `gateway.retries`.
      separator: '[\s\-.,:;/=()\[\]"]+'

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

nav:
  - index.md
  - Guides:
      - For developers:
          - guides/developer/embed.md
          - guides/developer/frameworks.md
          - guides/developer/mcp-clients.md
          - guides/developer/first-workflow.md
          - guides/developer/testing.md
          - guides/developer/catalog-file.md
      - For API administrators:
          - guides/admin/onboard.md
          - guides/admin/write-a-policy.md
          - guides/admin/sources.md
          - guides/admin/graphql.md
          - guides/admin/mcp-servers.md
          - guides/admin/inventory.md
          - guides/admin/improve-search.md
          - guides/admin/estate.md
      - For operators:
          - guides/operator/run.md
          - guides/operator/containers.md
          - guides/operator/promote.md
          - guides/operator/sync.md
          - guides/operator/events.md
          - guides/operator/backup.md
          - guides/operator/upgrade.md
          - guides/operator/keys.md
          - guides/operator/archive.md
      - For compliance officers:
          - guides/compliance/trace-a-payment.md
          - guides/compliance/evidence.md
          - guides/compliance/queries.md
  - Concepts:
      - Finding and calling:
          - concepts/search.md
          - concepts/gateway.md
          - concepts/plans.md
          - concepts/workflows.md
          - concepts/agent.md
          - concepts/conversations.md
      - The catalog:
          - concepts/onboarding.md
          - concepts/inference.md
          - concepts/review.md
          - concepts/diff.md
          - concepts/sync.md
      - Controls:
          - concepts/policy.md
          - concepts/approvals.md
          - concepts/totals.md
          - concepts/privacy.md
      - The record:
          - concepts/audit.md
          - concepts/erasure.md
          - concepts/encryption.md
          - concepts/archives.md
      - Design:
          - concepts/architecture.md
          - concepts/deployment.md
          - concepts/decisions.md
          - concepts/threat-model.md
  - Reference:
      - Interfaces:
          - reference/commands.md
          - reference/library.md
          - reference/rest.md
          - reference/mcp.md
          - reference/console.md
          - reference/sandbox.md
          - reference/errors.md
      - Configuration:
          - reference/settings.md
          - reference/manifest.md
          - reference/credentials.md
          - reference/policy-examples.md
          - reference/arazzo.md
          - reference/packs.md
      - The catalog:
          - reference/ontology.md
          - reference/providers.md
          - reference/requests.md
          - reference/limits.md
      - Operations:
          - reference/audit-records.md
          - reference/events.md
          - reference/monitoring.md
          - reference/benchmarks.md
