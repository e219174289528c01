#!/bin/sh
# kustomize cannot wrap a plain rule file in a PrometheusRule, so this does.
set -eu
cd "$(dirname "$0")"
{
    cat <<END
# Written by copy-alerts.sh. Edit deploy/prometheus/alerts.yaml instead.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: linserve
spec:
END
    sed -e '/^ *#/d' -e '/^$/d' -e 's/^/  /' ../../prometheus/alerts.yaml
} >alerts.yaml
