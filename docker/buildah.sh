#!/bin/bash
# Builds and runs the site image without a Docker engine. Needs root, and Debian's buildah and debootstrap.
#
#   docker/buildah.sh build STORE                        builds the image into the folder STORE
#   docker/buildah.sh run STORE FOLDER omopstack ...     runs it with FOLDER as /work
#
# A run has no network, a read-only root file system and the image's own non-root user.
set -euo pipefail
top=$(cd "$(dirname "$0")/.." && pwd)
store=$(realpath -m "$2")
buildah=(buildah --root "$store/images" --runroot "$store/run" --storage-driver vfs)
export BUILDAH_ISOLATION=chroot

make_base() {
    # From this machine's Debian mirror, trusting what this machine trusts, so that no image registry is needed.
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
    debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm "$store/base" "$mirror" >/dev/null
    cp "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" "$store/base/etc/pip-ca.crt"
    printf '[global]\ncert = /etc/pip-ca.crt\n' >"$store/base/etc/pip.conf"
    if index=$(python3 -m pip config get global.index-url 2>/dev/null); then
        echo "index-url = $index" >>"$store/base/etc/pip.conf"
    fi
    container=$("${buildah[@]}" from scratch)
    "${buildah[@]}" add --quiet "$container" "$store/base" /
    "${buildah[@]}" commit --quiet --rm "$container" omopstack-base
    rm -r "$store/base"
}

case $1 in
build)
    mkdir -p "$store"
    "${buildah[@]}" inspect --type image omopstack-base >/dev/null 2>&1 || make_base
    "${buildah[@]}" build --build-arg BASE=localhost/omopstack-base --ignorefile "$top/docker/Dockerfile.dockerignore" \
        --file "$top/docker/Dockerfile" --tag omopstack "$top"
    "${buildah[@]}" rm --all >/dev/null
    "${buildah[@]}" from --name site localhost/omopstack
    ;;
run)
    root=$("${buildah[@]}" mount site)
    # buildah mounts its own files over these, and makes and removes one in /run.
    touch "$root"/etc/{hosts,hostname,resolv.conf}
    # shellcheck disable=SC2016
    unshare --mount --net sh -c '
        root=$1 scratch=$2 && shift 2
        mount --bind -o ro "$root" "$root" && mount -t tmpfs -o mode=755 tmpfs "$root/run" &&
        mkdir -p "$scratch" && mount -t tmpfs tmpfs "$scratch" && exec "$@"
        ' sh "$root" "$store/tmp" \
        "${buildah[@]}" run --volume "$(realpath "$3"):/work" --volume "$store/tmp:/tmp" site -- \
        sh /usr/local/bin/entrypoint.sh "${@:4}"
    ;;
*)
    echo "Give 'build' or 'run'." >&2
    exit 2
    ;;
esac
