site_name: graphc
theme:
  name: readthedocs
  navigation_depth: 2
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # Many names come from tables, which only an import shows.
            force_inspection: true
            docstring_style: numpy
            # The signatures have the types, so the docstrings do not repeat them.
            docstring_options:
              warn_missing_types: false
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_"]
nav:
  - index.md
  - Getting started: [installation.md, jit.md, tutorial.md, pitfalls.md, concepts.md]
  - Using graphc: [functions.md, derivatives.md, loops.md, debugging.md, settings.md]
  - Operations: [arrays.md, windows.md, layers.md, linalg.md, complex.md, solvers.md, special.md, sparse.md, random.md, accuracy.md]
  - Hardware: [gpu.md, clusters.md, performance.md]
  - Files and other code: [models.md, onnx.md, native.md]
  - Coming from elsewhere: [pymc.md, jax.md, theano.md, porting.md]
  - Inside: [extending.md, rewrites.md, guarantees.md, architecture.md]
  - reference.md
