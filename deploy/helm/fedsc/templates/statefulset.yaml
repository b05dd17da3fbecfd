apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "fedsc.metadata" . | nindent 2 }}
spec:
  # The state has one owner at a time.
  replicas: 1
  # Otherwise a pod that never became ready would block the upgrade that mends it.
  podManagementPolicy: Parallel
  serviceName: {{ include "fedsc.name" . }}
  selector:
    matchLabels:
      {{- include "fedsc.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fedsc.selector" . | nindent 8 }}
      annotations:
        checksum/files: {{ toJson .Values.files | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      # A Service called fedsc would add FEDSC_* variables, which fedsc reads as flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # The default would open the keys to the group at every start.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- include (printf "fedsc.%s" .Values.role) . | nindent 6 }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if .Values.files }}
        - name: files
          configMap: {name: {{ include "fedsc.name" . }}}
        {{- end }}
        {{- if eq .Values.role "agent" }}
        - name: invitation
          secret:
            secretName: {{ required "Set agent.invitationSecret to the Secret that holds the invitation." .Values.agent.invitationSecret | quote }}
            optional: true
            defaultMode: 0440
        - name: data
          persistentVolumeClaim:
            claimName: {{ required "Set agent.dataClaim to the claim that holds the rows." .Values.agent.dataClaim | quote }}
            readOnly: true
        {{- with .Values.agent.resultsClaim }}
        - name: results
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
        {{- else if .Values.coordinator.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote .Values.coordinator.tlsSecret }}, defaultMode: 0440}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.state.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.state.size }}}
