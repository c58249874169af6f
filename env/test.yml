# What ./test and .ci/run add: the reference implementations and the linters.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_mkl*
  - transformers=5.17.0
  - jinja2=3.1
  - pytest=9
  - pytest-xdist=3
  - ruff=0.16
  - mypy=1.20
  - clang-tools=22.1.0
  - clang=22.1.0
  - shellcheck=0.11
  - biome=2.4
  - jsonschema=4
  - nginx
  - zsh
  - fish
  - pip
  # The readers of our packages and the clients of our examples, in their makers' own builds.
  - pip:
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - onnxruntime-genai==0.18.0
      - onnx-genai==0.1.0.dev6
      - gguf==0.19.0
      - tiktoken==0.12.0
      - openai==3.*
      - anthropic==2.*
      - openai-agents==0.30.*
      - pydantic-ai-slim[openai]==2.*
      - langchain-openai==1.*
      - piper-tts==1.8.0
      - wyoming==1.11.0
      - websockets==17.*
      - playwright==1.*
      - ray[data]==2.*
