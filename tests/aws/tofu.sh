# shellcheck shell=bash
# Installs OpenTofu and the AWS provider, which is 1.3 GB unpacked. Source it after tests/peers.sh.

install_tofu() {
    local provider=${tools:?}/terraform-provider-aws mirror=$tools/tofu-mirror empty namespace
    need tofu opentofu
    if [[ ! -f $mirror/tofurc ]]; then
        rm -rf "$provider" "$mirror"
        # Its one dependency is Terraform itself, which is not open source.
        micromamba create --yes --quiet --prefix "$provider" --override-channels --channel conda-forge \
            --no-deps terraform-provider-aws=6.46.0 >&2
        # The package is laid out for Terraform's registry. OpenTofu looks under its own, and follows no symbolic link.
        empty=$(mktemp -d -p "${scratch:?}")
        echo 'provider "aws" {}' >"$empty/main.tf"
        namespace=$(TF_CLI_CONFIG_FILE=/dev/null tofu -chdir="$empty" providers | grep -o '[a-z.]*/hashicorp')
        mkdir -p "$mirror/$namespace"
        cp -al "$provider"/plugins/*/hashicorp/. "$mirror/$namespace/"
        # With no `direct` block, OpenTofu downloads nothing.
        printf 'provider_installation {\n  filesystem_mirror { path = "%s" }\n}\n' "$mirror" >"$mirror/tofurc"
    fi
    STACKFLEET_TEST_TOFU=$(command -v tofu)
    export STACKFLEET_TEST_TOFU TF_CLI_CONFIG_FILE=$mirror/tofurc
}
