# Shared by the scripts here, which source it.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
module=github.com/siftkv/sift
adapters=(raft datastore prometheus blob) # those that programs import; migrate is a command

# make_scratch sets scratch to a directory that goes when the script ends.
make_scratch() {
	scratch=$(mktemp -d)
	trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT # module caches are read-only
}

# cached_proxy prints a GOPROXY that first tries what the real module cache has.
cached_proxy() { echo "file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"; }

# go_from_checkout DIR ARGUMENT... runs go in DIR, fetching sift from the checkout's commits into scratch.
go_from_checkout() {
	GOPROXY=$(cached_proxy) GOMODCACHE=$scratch/modules GOPRIVATE=$module GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 \
		GIT_CONFIG_KEY_0="url.file://$checkout.insteadOf" GIT_CONFIG_VALUE_0="https://$module" go -C "$@"
}

head_version() { go_from_checkout "$scratch" list -m -f '{{.Version}}' "$module@HEAD"; }

# code_blocks LANGUAGE HEADING PAGE prints the code under one heading of a page in docs.
code_blocks() {
	awk -v fence='```'"$1" -v heading="## $2" '
		/^```/ { inside = ($0 == fence); next }
		/^## / { wanted = ($0 == heading) }
		inside && wanted { print; found = 1 }
		END { exit !found }' "$checkout/docs/$3"
}
