# Add this to the routes in your Alertmanager's configuration, with your receiver.
# All that one change has broken in one workload is then one notification.
matchers: [alertname =~ "Mountsight.*", workload != ""]
group_by: [cluster, namespace, exported_namespace, workload, object]
