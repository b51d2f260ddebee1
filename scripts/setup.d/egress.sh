# shellcheck shell=bash
need_apt curl python3 git gh iproute2 openssh-client nginx fcgiwrap tinyproxy-bin
need_npm ws ws@8.18.3
need_npm sdks stripe@23.4.0 openai@7.83.0
need_pip uv uv==0.13.15
need_npm claude @anthropic-ai/claude-code@2.1.358
need_npm codex @openai/codex@0.177.3
need_npm gemini @google/gemini-cli@0.72.0
need_npm opencode opencode-ai@1.19.5
need_apt dbus-daemon gnome-keyring libsecret-tools
